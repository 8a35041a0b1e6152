"""Manifests: JSON Lines of sort cases, each with the digests of its outputs."""
