"""What a station or a collector keeps."""
