"""The DICOM node: listener → inbox → worker → outbox."""

import logging

# pynetdicom logs UIDs, and exceptions that quote data sets.
logging.getLogger("pynetdicom").setLevel(logging.CRITICAL + 1)
