"""The call pipeline: resolve, validate, permit, execute, limit, record. Every call takes it, whoever made it."""
