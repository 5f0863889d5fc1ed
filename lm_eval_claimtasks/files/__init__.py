"""The data folder, downloads, sheets and images."""
