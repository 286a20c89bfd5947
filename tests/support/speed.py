"""What makes Python itself cheaper for tests, without changing what they run."""


def with_room_for_calls(function):
    """Python keeps frames in blocks of 16 KB, and maps and unmaps one each time that calls cross an edge.

    Under Django's deep stacks that is a fifth of a test's time. One huge frame gets a block twice its size.
    """

    def call():
        return function()

    call.__code__ = call.__code__.replace(co_stacksize=2**16)
    return call
