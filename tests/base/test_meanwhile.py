from inspector.base.errors import ModelFileError
from inspector.base.meanwhile import meanwhile, work_meanwhile


def test_chores_are_done_once_innermost_first_and_only_during_a_wait():
    done = []
    with meanwhile(lambda: done.append("outer")), meanwhile(lambda: done.append("inner")):
        work_meanwhile(lambda: False)
        assert done == []
        work_meanwhile(lambda: not done)
        assert done == ["inner"]
        work_meanwhile(lambda: True)
        work_meanwhile(lambda: True)
    assert done == ["inner", "outer"]


def test_a_chore_that_fails_or_is_left_over_does_no_harm():
    def fail():
        raise ModelFileError("broken")

    done = []
    with meanwhile(fail, lambda: done.append("next"), lambda: done.append("left")):
        work_meanwhile(lambda: not done)
    work_meanwhile(lambda: True)
    assert done == ["next"]
