"""The table dialects of other tools. Column names are normalised to lower-case alphanumerics."""

from dataclasses import dataclass, field

from ..calls import Status

_TIME_FACTORS = {
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("ms", "msec", "millis", "milliseconds"), 1e-3),
    **dict.fromkeys(("min", "minutes"), 60),
}
_FREQUENCY_FACTORS = {"": 1, "hz": 1, "khz": 1e3}

# In any table: each role's standard names, best first, and the units that they may carry.
ROLES = {
    "onset": "begintime onset onsettime start starttime begin tmin xmin mint tstart timestart",
    "offset": "endtime offset offsettime end stop stoptime tmax xmax maxt tend timeend",
    "duration": "duration deltatime dur",
    "file_offset": "fileoffset",
    "file": "beginpath beginfile file filepath filename path audio audiofile audiopath notatedpath"
    " audiofilename soundfiles soundfile infile wavfile wav recording",
    "low_hz": "lowfreq low lowfrequency freqlow fmin minf lowf bottomfreq",
    "high_hz": "highfreq high highfrequency freqhigh fmax maxf highf topfreq",
    "peak_hz": "peakhz",
    **{
        role: role.replace("_", "")
        for role in (
            "group", "score", "label_score", "status", "label_check", "channel", "time_expansion",
            "label_column",
        )
    },
}  # fmt: skip
UNITS: dict[str, dict[str, float]] = {
    **dict.fromkeys(("onset", "offset", "duration", "file_offset"), _TIME_FACTORS),
    **dict.fromkeys(("low_hz", "high_hz", "peak_hz"), _FREQUENCY_FACTORS),
}
# warbleR gives these in kHz without saying so.
KILOHERTZ_NAMES = ("bottomfreq", "topfreq")
# Names for the label column. A later tier is used only if all columns of earlier tiers are empty.
LABEL_TIERS = (
    "label labels manualid",
    "annotation annotations species calltype class songtype syllable speciescode commonname"
    " eventlabel",
    "type category tag tags call name scientificname text",
)


@dataclass(frozen=True)
class Dialect:
    """How one tool's tables differ from a plain table. Several dialects may apply to a table.

    A string of names is separated by spaces.

    Attributes:
        signatures: The dialect applies if the header has all the names of any one signature.
        absent: The dialect does not apply if the header has any of these names.
        columns: The column names for each role. `prediction` is a model's label, which a person's
            `label` overrides; a row without the latter is predicted. `second_prediction` and
            `third_prediction` are further calls. The path is `root_directory`/`directory`/`file`.
        statuses: The status for each cell of the `decision` column.
        roleless: Columns whose names suggest a role that they do not have.
        dropped: Redundant columns, which are not kept as extras.
        no_call, no_label: Labels that mean no call, and an unidentified call.
        class_markers: With a column per class: the positive cell, then the other valid cells.
        first_channel: The number of the first channel.
        has_events: Rows with zero duration or no times may occur, and are skipped.
        has_label_lists: A person may list several labels in one cell.
        has_name_pairs: A prediction is a scientific and a common name, joined by an underscore.
        is_per_recording: There are no times, and each row is an entire recording.
        uses_file_time, is_padded: See `ParsedTable`. Every tool's times omit a recording's gaps.
    """

    signatures: tuple[str, ...]
    columns: dict[str, str] = field(default_factory=dict)
    absent: str = ""
    statuses: dict[str, Status] = field(default_factory=dict)
    roleless: str = ""
    dropped: str = ""
    no_call: str = ""
    no_label: str = ""
    class_markers: str = ""
    first_channel: int = 0
    has_events: bool = False
    has_label_lists: bool = False
    has_name_pairs: bool = False
    is_per_recording: bool = False
    uses_file_time: bool = True
    is_padded: bool = False

    def matches(self, names: set[str]) -> bool:
        """Whether it applies to a header with these `names`, from `normalise_name`."""
        has_signature = any({*signature.split()} <= names for signature in self.signatures)
        return has_signature and names.isdisjoint(self.absent.split())


DIALECTS = {
    "Raven": Dialect(
        ("selection begintimes", "selection begintime", "selection fileoffsets"),
        {"selection": "selection", "view": "view", "end_file": "endfile endpath"},
        dropped="beginpath beginfile endpath endfile channel",
        first_channel=1,
        has_events=True,
    ),
    # Its table, CSV, R and Kaleidoscope outputs. `audacity.py` reads its headerless output.
    "BirdNET": Dialect(
        ("commonname confidence",),
        {"prediction": "commonname", "score": "confidence", "label_score": "confidence"},
        roleless="speciescode scientificname",
        no_call="nocall",
        is_padded=True,
    ),
    "birdnet library": Dialect(
        ("speciesname confidence starttime endtime",),
        {"prediction": "speciesname", "score": "confidence", "label_score": "confidence"},
        absent="commonname",
        has_name_pairs=True,
        is_padded=True,
    ),
    # In Kaleidoscope's own tables, which have more columns, TOP1DIST is a distance.
    "BirdNET 3 for Kaleidoscope": Dialect(
        ("infile offset duration top1match top1dist",),
        {"score": "top1dist", "label_score": "top1dist"},
        absent="channel top2match top2dist fmin fmean vocalizations",
        no_call="nocall",
    ),
    # Chirpity's tables also match BirdNET's signature. Its Label column is a free-text tag.
    "Chirpity's CSV": Dialect(
        ("commonname confidence detectionstart latinname",),
        {"decision": "confidence"},
        statuses={"confirmed": "confirmed"},
        roleless="label fileoffset latinname",
        dropped="fileoffset",
    ),
    "Chirpity for Raven": Dialect(
        ("selection commonname confidence beginpath fileoffsets",),
        {"decision": "confidence"},
        absent="speciescode",
        statuses={"2": "confirmed"},
    ),
    # Fmin and Fmax are means over pulses, in kHz or in Hz by the mode, so they are no limits.
    "Kaleidoscope": Dialect(
        ("infile offset duration",),
        {
            "onset": "offset",
            "prediction": "autoid top1match",
            "root_directory": "indir",
            "directory": "folder",
        },
        roleless="fmin fmax dur",
        no_call="noise",
        no_label="noid",
        has_label_lists=True,
        uses_file_time=False,
        is_padded=True,
    ),
    # Up to 0.5.0, it stored additional species in Kaleidoscope's columns for alternate predictions.
    "our id.csv": Dialect(
        (
            "indir folder infile channel offset duration date time hour date12 time12 hour12 autoid"
            " pulses matching matchratio alternate1 alternate2 manualid",
        ),
        {"second_prediction": "alternate1", "third_prediction": "alternate2"},
        absent="margin outfile outfilefs outfilezc fc fmin",
        uses_file_time=False,
    ),
    "BTO Acoustic Pipeline": Dialect(
        ("originalfilename species probability",),
        {"file": "originalfilename", "prediction": "species"},
        roleless="scientificname englishname",
        no_label="noid",
        is_per_recording=True,
    ),
    "SonoBat": Dialect(
        ("sppaccp",),
        {"prediction": "sppaccp", "label_score": "prob"},
        roleless="hif lof",
        no_call="noise",
        no_label="noid",
        has_label_lists=True,
        is_per_recording=True,
    ),
    # It has a column for each taxonomic rank, one of which is named group.
    "Nighthawk": Dialect(
        ("predictedcategory probgroup",),
        {"prediction": "predictedcategory"},
        roleless="group species",
        is_padded=True,
    ),
    "DeepSqueak": Dialect(
        ("accepted score calllengths",),
        {"decision": "accepted"},
        statuses={"0": "rejected", "false": "rejected"},
    ),
    "Arbimon": Dialect(
        ("x1 x2 y1 y2 species validated",),
        {
            **{"onset": "x1", "offset": "x2", "low_hz": "y1", "high_hz": "y2"},
            **{"label": "species", "decision": "validated"},
        },
        statuses={"present": "confirmed", "not present": "rejected"},
    ),
    "warbleR": Dialect(("soundfiles",), first_channel=1),
    "DAS": Dialect(("name startseconds stopseconds",), has_events=True),
    "DCASE": Dialect(("audiofilename starttime endtime",), class_markers="pos neg unk"),
    "opensoundscape": Dialect(("annotation starttime endtime lowf",)),
    "opensoundscape's clips": Dialect(
        ("file starttime endtime",), class_markers="1 0", is_padded=True
    ),
    # It reports real times if it was told of any time expansion.
    "batdetect2": Dialect(
        ("detprob classprob",),
        {"prediction": "class", "score": "detprob", "label_score": "classprob"},
        dropped="id",
        uses_file_time=False,
        is_padded=True,
    ),
}

# For each unsupported suffix: a description of the format, and how to convert it.
UNSUPPORTED_TABLE_FORMATS = {
    ".json": "JSON; export a CSV from the tool that made it",
    ".jams": "JSON; export a CSV from the tool that made it",
    ".jsonl": "JSON Lines; write it as .csv instead",
    ".xml": "XML; convert it to CSV, as the Python package crowsetta can",
    ".svl": "Sonic Visualiser's XML; export the annotation layer as CSV there",
    ".eaf": "ELAN's XML; export it as a Praat TextGrid there",
    ".aup3": "an Audacity project; export its labels there",
    ".parquet": "Parquet; write it as CSV, as pandas can",
    ".mat": "MATLAB's; export a CSV or a Raven table from the tool that made it",
    ".rds": "R's; save it there with write.csv",
    ".numbers": "a Numbers sheet; export it as CSV there",
}
