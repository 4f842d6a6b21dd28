"""The part of Triton's gRPC interface that we speak, in a pool of our own.

Generated code would tie us to one version of protobuf, and clash with tritonclient's.
"""

import re
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

SERVICE = "inference.GRPCInferenceService"
FINAL, WANTS_ENDING = "triton_final_response", "triton_enable_empty_final_response"

_NAMED = "string name 1, string version 2"
_TENSOR = "string name 1, string datatype 2, int64[] shape 3"
_INFER = "string model_name 1, string model_version 2, string id 3, InferParameter{} parameters 4"
# A field is its type, name and number. [] repeats it, {} maps strings to it, | is one of a choice.
MESSAGES = {
    "ServerLiveRequest": "",
    "ServerLiveResponse": "bool live 1",
    "ServerReadyRequest": "",
    "ServerReadyResponse": "bool ready 1",
    "ServerMetadataRequest": "",
    "ServerMetadataResponse": f"{_NAMED}, string[] extensions 3",
    "ModelReadyRequest": _NAMED,
    "ModelReadyResponse": "bool ready 1",
    "ModelMetadataRequest": _NAMED,
    "ModelMetadataResponse": """string name 1, string[] versions 2, string platform 3,
        TensorMetadata[] inputs 4, TensorMetadata[] outputs 5""",
    "TensorMetadata": _TENSOR,
    "ModelConfigRequest": _NAMED,
    "ModelConfigResponse": "ModelConfig config 1",
    "ModelConfig": """string name 1, int32 max_batch_size 4, ModelInput[] input 5,
        ModelOutput[] output 6, string backend 17,
        ModelTransactionPolicy model_transaction_policy 19""",
    "ModelInput": "string name 1, DataType data_type 2, int64[] dims 4, bool optional 8",
    "ModelOutput": "string name 1, DataType data_type 2, int64[] dims 3",
    "ModelTransactionPolicy": "bool decoupled 1",
    "ModelStatisticsRequest": _NAMED,
    "ModelStatisticsResponse": "ModelStatistics[] model_stats 1",
    "ModelStatistics": f"""{_NAMED}, uint64 last_inference 3, uint64 inference_count 4,
        uint64 execution_count 5, InferStatistics inference_stats 6,
        InferBatchStatistics[] batch_stats 7""",
    "InferStatistics": """StatisticDuration success 1, StatisticDuration fail 2,
        StatisticDuration queue 3, StatisticDuration compute_input 4,
        StatisticDuration compute_infer 5, StatisticDuration compute_output 6""",
    "InferBatchStatistics": """uint64 batch_size 1, StatisticDuration compute_input 2,
        StatisticDuration compute_infer 3, StatisticDuration compute_output 4""",
    "StatisticDuration": "uint64 count 1, uint64 ns 2",
    "ModelInferRequest": f"""{_INFER}, InferInputTensor[] inputs 5,
        InferRequestedOutputTensor[] outputs 6, bytes[] raw_input_contents 7""",
    "ModelInferResponse": f"{_INFER}, InferOutputTensor[] outputs 5, bytes[] raw_output_contents 6",
    "ModelStreamInferResponse": "string error_message 1, ModelInferResponse infer_response 2",
    "InferInputTensor": f"{_TENSOR}, InferTensorContents contents 5",
    "InferRequestedOutputTensor": "string name 1",
    "InferOutputTensor": _TENSOR,
    "InferTensorContents": """bool[] bool_contents 1, int32[] int_contents 2,
        float[] fp32_contents 6, bytes[] bytes_contents 8""",
    "InferParameter": """bool| bool_param 1, int64| int64_param 2, string| string_param 3,
        double| double_param 4, uint64| uint64_param 5""",
}
_DATA_TYPES = {"INVALID": 0, "BOOL": 1, "INT32": 8, "FP16": 10, "FP32": 11, "STRING": 13}
_CHOICE = "parameter_choice"
_Field = descriptor_pb2.FieldDescriptorProto


def _add_field(owner: Any, kind: str, mark: str, name: str, number: int) -> None:
    if mark == "{}":
        entry = owner.nested_type.add(name=f"{name.title()}Entry", options={"map_entry": True})
        _add_field(entry, "string", "", "key", 1)
        _add_field(entry, kind, "", "value", 2)
        kind = entry.name
    label = _Field.LABEL_REPEATED if mark in ("[]", "{}") else _Field.LABEL_OPTIONAL
    field = owner.field.add(name=name, number=number, label=label)
    if kind.islower():
        field.type = _Field.Type.Value(f"TYPE_{kind.upper()}")
    else:
        field.type = _Field.TYPE_ENUM if kind == "DataType" else _Field.TYPE_MESSAGE
        field.type_name = kind
    if mark == "|":
        field.oneof_index = 0


def _build() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="kserve", package="inference", syntax="proto3")
    values = [{"name": f"TYPE_{name}", "number": number} for name, number in _DATA_TYPES.items()]
    file.enum_type.add(name="DataType", value=values)
    for title, fields in MESSAGES.items():
        owner = file.message_type.add(name=title, oneof_decl=[{"name": _CHOICE}] * ("|" in fields))
        for kind, mark, name, number in re.findall(r"(\w+)(\S*) (\w+) (\d+)", fields):
            _add_field(owner, kind, mark, name, int(number))
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    found = {name: pool.FindMessageTypeByName(f"inference.{name}") for name in MESSAGES}
    return {name: message_factory.GetMessageClass(one) for name, one in found.items()}


TYPES = _build()
ModelInferRequest = TYPES["ModelInferRequest"]
ModelInferResponse = TYPES["ModelInferResponse"]
ModelStreamInferResponse = TYPES["ModelStreamInferResponse"]


def read_parameters(message: Any) -> dict[str, Any]:
    chosen = ((name, one, one.WhichOneof(_CHOICE)) for name, one in message.parameters.items())
    return {name: getattr(one, kind) for name, one, kind in chosen if kind}


def write_parameters(message: Any, parameters: dict[str, Any]) -> None:
    for name, value in parameters.items():
        kind = {bool: "bool", int: "int64", float: "double", str: "string"}[type(value)]
        unsigned = "u" if kind == "int64" and value >= 2**63 else ""
        setattr(message.parameters[name], f"{unsigned}{kind}_param", value)
