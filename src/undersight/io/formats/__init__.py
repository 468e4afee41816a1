"""One module per file format. Each implements `undersight.io.recordings.reader.Reader`."""
