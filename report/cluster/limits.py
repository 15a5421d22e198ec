"""What is refused as input. Each limit is well above what a real cluster brings (docs/reading.md)."""

MIB = 2**20

MAX_DUMP_SIZE = 8192 * MIB  # One file, unpacked. 150,000 pods take about 2 GiB in kubectl's JSON.
MAX_GZIP_GROWTH = 500  # Times its packed size, past two objects' worth. gzip itself stops at about 1,030.
MAX_OBJECT_SIZE = 8 * MIB  # As text. etcd stores at most 1.5 MiB.
MAX_PAGE_SIZE = 256 * MIB  # One answer of the API server, unpacked.
MAX_OBJECTS = 1_000_000  # Of one kind. Kubernetes supports 150,000 pods.
MAX_ANNOTATIONS_SIZE = 1 * MIB  # Of one object. The API server allows 256 KiB.
MAX_YAML_DEPTH = 200
MAX_ALIAS_GROWTH = 20  # How many times its own size a YAML file may grow to, beyond one object's size.
