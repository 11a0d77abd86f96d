"""Effect sizes, their intervals, and the witness. docs/distance.md gives the method.

``bins`` and ``regression`` turn any design into weights and residuals. ``distance`` and
``kernel_bounds`` measure a kernel with them. The default scale is made of ``cells``,
``columns``, ``share_bounds`` and ``joint``. ``size`` joins the parts, and ``effects`` holds them.
"""
