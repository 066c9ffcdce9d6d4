"""The parts of `test_storage_speed.py`. A job is a script that runs in a process of its own."""
