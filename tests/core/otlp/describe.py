"""describe.py IN OUT: prints an export request as OpenTelemetry's decoder sees it, and writes it again."""

import sys
from collections.abc import Iterable
from pathlib import Path

from opentelemetry.proto.collector.profiles.v1development.profiles_service_pb2 import ExportProfilesServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.profiles.v1development.profiles_pb2 import Profile

request = ExportProfilesServiceRequest.FromString(Path(sys.argv[1]).read_bytes())
size = request.ByteSize()
request.DiscardUnknownFields()
assert request.ByteSize() == size, "it has fields that the schema does not"
tables = request.dictionary
strings = tables.string_table


def plain(value: AnyValue) -> object:
    if value.HasField("array_value"):
        return [plain(element) for element in value.array_value.values]
    return getattr(value, str(value.WhichOneof("value")))


def inline(pairs: Iterable[KeyValue]) -> str:
    return " ".join(sorted(f"{pair.key}={plain(pair.value)!r}" for pair in pairs))


def indexed(indexes: Iterable[int]) -> str:
    rows = (tables.attribute_table[index] for index in indexes)
    return " ".join(sorted(f"{strings[r.key_strindex]}={plain(r.value)!r}{strings[r.unit_strindex]}" for r in rows))


def show(depth: int, *words: object) -> None:
    print("  " * depth + " ".join(str(word) for word in words if word != ""))


def show_profile(profile: Profile) -> None:
    own, period = (
        f"{strings[t.type_strindex]}/{strings[t.unit_strindex]}" for t in (profile.sample_type, profile.period_type)
    )
    show(2, own, "every", profile.period, period, "from", profile.time_unix_nano, "for", profile.duration_nano)
    show(3, indexed(profile.attribute_indices))
    for sample in profile.samples:
        link = tables.link_table[sample.link_index]
        addresses = [
            tables.location_table[at].address for at in tables.stack_table[sample.stack_index].location_indices
        ]
        show(3, *map(hex, addresses), "values", list(sample.values), "times", list(sample.timestamps_unix_nano))
        show(4, link.trace_id.hex(), link.span_id.hex(), indexed(sample.attribute_indices))


for resource in request.resource_profiles:
    show(0, "resource", inline(resource.resource.attributes))
    for scope in resource.scope_profiles:
        show(1, "scope", scope.scope.name, inline(scope.scope.attributes))
        for each in scope.profiles:
            show_profile(each)
for row in tables.mapping_table[1:]:
    numbers = map(hex, (row.memory_start, row.memory_limit, row.file_offset))
    show(0, "mapping", *numbers, strings[row.filename_strindex], indexed(row.attribute_indices))
for location in tables.location_table[1:]:
    show(0, "location", hex(location.address), "in", location.mapping_index, indexed(location.attribute_indices))
    for line in location.lines:
        function = tables.function_table[line.function_index]
        names = (
            strings[at] for at in (function.name_strindex, function.system_name_strindex, function.filename_strindex)
        )
        show(1, *names, function.start_line, f"{line.line}:{line.column}")
Path(sys.argv[2]).write_bytes(request.SerializeToString())
