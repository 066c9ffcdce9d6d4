"""What is saved, as types: manifests, settings, names, the fingerprint and identities."""
