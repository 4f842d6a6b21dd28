#!/bin/sh
# From nothing to a recogniser of spoken digits, on a CPU: texts, speech, codes, a student.
#   recipes/spoken-digits.sh FOLDER [LINES [STEPS]]
# Run it again to go on after an interruption. VOCABLE names the command, if not this checkout's.
set -eu
folder=${1:?Name a folder to work in.} lines=${2:-150} steps=${3:-700}
vocable=${VOCABLE:-$(dirname -- "$0")/../run}
mkdir -p -- "$folder"

# texts COUNT SEED: strings of 3 to 6 digits, the same on every machine.
texts() {
    awk -v count="$1" -v state="$2" '
        function draw(n) { state = state * 16807 % 2147483647; return int(state / 256) % n }
        BEGIN {
            split("zero one two three four five six seven eight nine", names)
            while (count-- > 0)
                for (left = 3 + draw(4); left > 0; left--)
                    printf "%s%s", names[1 + draw(10)], (left > 1 ? ", " : ".\n")
        }'
}

# speak NAME: status 1 means that a take was flagged, and the later stages leave those out.
speak() {
    "$vocable" synthesize "$folder/$1.txt" --output-dir "$folder/$1" --model mini || [ $? = 1 ]
}

texts "$lines" 12345 >"$folder/train.txt"
texts $((lines / 8 + 1)) 67890 >"$folder/test.txt"
speak train
speak test
"$vocable" distill codes "$folder/train" --output-dir "$folder/codes" \
    --teacher facebook/wav2vec2-base-960h
"$vocable" distill train "$folder/codes" --output-dir "$folder/student" \
    --size small --steps "$steps" --max-duration 10
"$vocable" distill decode "$folder/student" "$folder/test"
"$vocable" say "Four, nine, two, seven." --model mini --seed 1 -o "$folder/new.wav"
"$vocable" distill transcribe "$folder/student" "$folder/new.wav"
