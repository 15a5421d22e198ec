"""The steps of the job. They join the pure packages to the cluster, the history and the output."""
