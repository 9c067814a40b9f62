"""Networks, MA-POCA and export, in torch."""
