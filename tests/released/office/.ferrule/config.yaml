temperature: 0.75
deny: [forget_memory]
