"""Small tools that know nothing of bales."""
