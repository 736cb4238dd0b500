"""`--scheduler`: a matrix searched here, whose attempts are made on a Dask cluster."""
