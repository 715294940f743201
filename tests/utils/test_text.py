from vclight.utils.text import align_columns


def test_columns_are_padded_to_their_widest_cell():
    rows = [("name", "n"), ("a", "100")]
    assert align_columns(rows) == ["name  n", "a     100"]
    assert align_columns(rows, str.rjust) == ["name    n", "   a  100"]
