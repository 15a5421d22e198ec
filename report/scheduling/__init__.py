"""kube-scheduler's filters, run over a census: why pods are pending, and how many more fit. It does no I/O.

`filters` tests a `PodShape` against a `SchedulerState`. On top of it, `pending` finds causes, `fit` and
`spark_fit` count copies, and `pools` sums up each node pool. To ask about nodes that a pool could gain or
lose, build a `SchedulerState` from a census with those nodes; `assume` then adds pods to it.

The sentences built here are published in CSV cells, so their wording is part of the output format.
"""
