"""Lazy results for Dask arrays. Arguments are checked at once; nothing is loaded."""
