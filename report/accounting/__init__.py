"""The arithmetic of quantities, sizes, allocations, lifetimes and money. Nothing here does I/O."""
