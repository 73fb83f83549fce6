"""Where blocks of rows come from: memory, files read in batches, or a Dask cluster."""
