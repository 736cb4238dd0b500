"""The docker runner: the local runner's supervisor and worker, inside a container."""
