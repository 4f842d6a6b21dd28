"""HuBERT, wav2vec 2.0 and WavLM, as teachers whose hidden vectors a student learns to predict."""

from vocable.models.teacher.describe import TeacherInfo, describe_teacher
from vocable.models.teacher.files import DEFAULT_TEACHER
from vocable.models.teacher.teacher import Teacher

__all__ = ["DEFAULT_TEACHER", "Teacher", "TeacherInfo", "describe_teacher"]
