"""Turn watched changes into what came and went between two snapshots. This does no I/O.

`compact` reduces the events of one call to what is worth storing. `departures` finds in the stored batches the objects
that no list shows any more, and `fold` counts them together with the listed ones.
"""
