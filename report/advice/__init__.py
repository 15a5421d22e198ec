"""Say which requests and nodes to change, and what that saves. It does no I/O, and docs/advice.md has the rules.

At each snapshot, `sampling` and `placement` turn a census into what the history keeps, as `evidence` describes.
For a report, `containers` and `spark` advise one container each by the formulas in `requests`, and
`recommendations` adds the saving. `pools` asks `packing` how few nodes would do, also of the shapes from
`instance_types`. `changes` looks back at what was changed, and `patches` turns advice into manifests.
"""
