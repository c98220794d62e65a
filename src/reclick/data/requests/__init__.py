"""Encoding the few rows of one request, at a cost that does not grow with the model."""

from reclick.data.requests.encoder import RequestEncoder
from reclick.data.requests.records import FieldError, Record, Records

__all__ = ["FieldError", "Record", "Records", "RequestEncoder"]
