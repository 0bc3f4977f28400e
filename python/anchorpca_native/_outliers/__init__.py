"""Outlier rows in the input of a fit: their removal, or a warning about a dominant one."""
