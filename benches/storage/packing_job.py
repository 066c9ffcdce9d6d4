"""Packs straight to S3, or packs into a folder and then uploads that."""

import s3fs
from tokbale import pack

from storage.stopwatch import job_options, start, stop

if __name__ == "__main__":
    options = job_options()
    started = start()
    if options.straight:
        pack(options.sources, options.url, tokenizer=options.tokenizer, quiet=True)
    else:
        folder = f"{options.cache}/bale"
        pack(options.sources, folder, tokenizer=options.tokenizer, quiet=True)
        # This sends all the files at once, and the parts of a large one too.
        s3fs.S3FileSystem().put(f"{folder}/", f"{options.url}/", recursive=True)
    stop(started)
