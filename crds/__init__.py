"""The resources that Muster reads and writes, and the CRDs generated from them."""
