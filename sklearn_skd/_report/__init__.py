"""The report: what differs between the samples, in the data's own words."""
