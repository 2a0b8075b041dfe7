"""Growing trees level by level in device memory."""
