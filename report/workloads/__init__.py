"""Work out which workload and team each pod belongs to. Start reading at `attribution`."""
