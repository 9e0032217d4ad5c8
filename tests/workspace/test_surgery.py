from berm.model.address_parsing import parse_address, parse_target
from berm.model.addresses import BUILTIN_PROVIDER, ProviderAddress
from berm.model.state import State, StoredObject
from berm.workspace import surgery


def stored(*dependencies):
    return StoredObject(provider=ProviderAddress(BUILTIN_PROVIDER), attributes=b"{}", dependencies=dependencies)


def moved(objects, source, destination):
    state = State(objects=objects)
    surgery.move(state, parse_target(source), parse_target(destination), state)
    return {str(address): each.dependencies for address, each in state.objects.items()}


def test_a_move_takes_deposed_objects_and_dependents_along():
    a = parse_address("t.a")
    objects = {a: stored(), a.with_deposed("00000001"): stored(), parse_address("t.user"): stored("t.a")}
    assert moved(objects, "t.a", "module.m.t.b") == {
        "module.m.t.b": (),
        "module.m.t.b (deposed object 00000001)": (),
        "t.user": ("module.m.t.b",),
    }


def test_dependents_of_a_split_resource_depend_on_both_parts():
    objects = {
        parse_address("t.a[0]"): stored(),
        parse_address("t.a[1]"): stored(),
        parse_address("t.c"): stored("t.a"),
    }
    assert moved(objects, "t.a[1]", "t.b")["t.c"] == ("t.a", "t.b")
