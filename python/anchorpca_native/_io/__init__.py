"""The moments file, and execution on Dask."""
