operators: []
