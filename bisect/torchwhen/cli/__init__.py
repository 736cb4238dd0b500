"""The torchwhen command."""
