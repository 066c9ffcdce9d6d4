"""Finding, loading, running and training tokenizers."""
