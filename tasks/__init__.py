"""The stage table and one thin function per stage, installed as wardflow.tasks."""
