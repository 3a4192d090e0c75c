import pytest
from hypothesis import given
from hypothesis import strategies as st
from nbformat.v4 import new_code_cell

from fslkit import FslkitError
from fslkit.course.parameters import read_parameters


def set_x(source, text):
    return read_parameters(new_code_cell(source))["x"].convert("x", text)


@pytest.mark.parametrize(
    ("source", "text", "value"),
    [
        ("x = None", "3", 3),
        ("x = None", "false", False),
        ("x = None", "None", None),
        ("x = None", "my photos/a=b", "my photos/a=b"),
        ("x = None", "[1, 'a']", [1, "a"]),
        ("x = 'a=b'  # c = d", "None", "None"),
        ("x = ''", "007", "007"),
        ("x = ['a', 'b']", "cat, 12", ["cat", "12"]),
        ("x = ['a']", "[cat,dog]", ["cat", "dog"]),
        ("x = ['a']", '["a, b", "c"]', ["a, b", "c"]),
        ("x = ['a']", "", []),
        ("x = [0]", "3", [3]),
        ("x = []", "4,3,2", [4, 3, 2]),
        ("x = [0.5]", "1,1e-3", [1.0, 0.001]),
        ("x = (1, 2)", "[3, 4]", (3, 4)),
        ("x = [[1, 2]]", "[[3], [4]]", [[3], [4]]),
        ("x = {\n 'a': 1,  # one\n}", '{"b": null}', {"b": None}),
        ("x: float = 1", "0.5", 0.5),
        ("x: str | None = None", "12", "12"),
        ("x: typing.Optional[int] = 3", "None", None),
        ("x: list[str] = []", "1,2", ["1", "2"]),
        ("x: int | str = 1", "all", "all"),
        ("x: int", "2", 2),
        ("y, x = 1, 'a'", "2", "2"),
        ("y = x = True", "False", False),
        ("import math\n%time 1\nx = math.pi", "3.0", 3.0),
    ],
)
def test_a_value_takes_its_parameter_s_kind(source, text, value):
    assert repr(set_x(source, text)) == repr(value)


@pytest.mark.parametrize(
    ("source", "text", "message"),
    [
        ("x = 1", "None", "x must be a whole number"),
        ("x = 1", "9" * 5000, "x must be a whole number"),
        ("x: int | None = None", "many", "x must be a whole number"),
        ("x = [1]", "1,a", "Each item of x must be a whole number"),
        ("x = 0.5", "nan", "x must be "),
        ("x = None", "1e999", "x must be finite"),
        ("x = {}", "a=b", "x must be a dictionary"),
    ],
    ids=lambda text: text[:20],
)
def test_a_value_of_another_kind_is_refused(source, text, message):
    with pytest.raises(FslkitError, match=message):
        set_x(source, text)


scalars = [st.booleans(), st.integers(), st.floats(allow_nan=False, allow_infinity=False), st.text()]


@given(st.one_of(*scalars, *map(st.lists, scalars), st.dictionaries(st.text(), st.integers())))
@pytest.mark.slow
def test_a_default_is_read_and_can_be_typed_back(value):
    parameter = read_parameters(new_code_cell(f"x = {value!r}"))["x"]
    assert parameter.default == value == parameter.convert("x", str(value))
