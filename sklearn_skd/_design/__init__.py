"""Which draws are as likely as the observed one: strata, clusters, bundles and flips."""
