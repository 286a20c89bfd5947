"""Reading a module: its archive, inputs and rules, and the verdict on a set of answers."""
