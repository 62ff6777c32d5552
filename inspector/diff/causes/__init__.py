"""Why a region creates error, shown by trials."""
