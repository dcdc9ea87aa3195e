"""The rules that read a plan written in English."""
