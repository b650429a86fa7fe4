"""Readers of ICU exports. Each yields the tables of wardflow.icu.sources.tables."""
