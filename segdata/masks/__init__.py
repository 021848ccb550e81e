"""The one reader of masks, which does not guess, and the reader of photos.

A DataError raised here continues a sentence that starts with the name of the file: see `errors.about`.
"""
