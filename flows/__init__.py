"""Prefect flows, installed as wardflow.flows."""
