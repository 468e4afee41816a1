"""Result files and output directories."""
