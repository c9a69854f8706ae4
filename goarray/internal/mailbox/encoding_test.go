package mailbox

import (
	"context"
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestIncompleteTextsAreRefused(t *testing.T) {
	for _, text := range []string{"", "null", "{}", `{"From":0}`, `{"Size":0}`, `{"From":2,"Size":0}`} {
		_, ok := ParseEnvelope([]byte(text), 2)
		require.False(t, ok, text)
	}
	for _, text := range []string{
		"", "null", "{}", `{"Tag":"descriptor/A","Kind":"int8[]"}`, `{"Process":0,"Tag":"descriptor/A"}`,
		`{"Process":0,"Tag":"0/key/1/0/7","Kind":"int8[]"}`, `{"Process":2,"Tag":"descriptor/A","Kind":"int8[]"}`,
		`{"Process":0,"Kind":"int8[]","Tag":"descriptor/` + strings.Repeat("A", maxDescriptor) + `"}`,
	} {
		_, ok := ParseDescriptor([]byte(descriptorMagic+text), 2)
		require.False(t, ok, text)
	}
}

// An envelope gets the room only if it is the one that is expected, and leaves nothing behind.
func FuzzEnvelope(f *testing.F) {
	want := Envelope{From: 1, Tag: "t", Kind: "int8[8]", Size: 8}
	for _, e := range []Envelope{want, {}, {From: 1, Tag: "t", Size: 1 << 62}, {From: Anyone, Tag: "t", Expected: true}} {
		text, _ := json.Marshal(e)
		f.Add(text)
	}
	over, cancel := context.WithCancel(context.Background())
	cancel()
	f.Fuzz(func(t *testing.T, text []byte) {
		e, ok := ParseEnvelope(text, 2)
		if !ok {
			return
		}
		require.Contains(t, []int{0, 1}, e.From)
		var box Box
		room := box.Expect(want, make([]byte, want.Size))
		slot, err := box.Claim(over, e)
		e.Expected = false
		require.Equal(t, e == want, err == nil)
		if err == nil {
			slot.End(nil)
		}
		require.Equal(t, e == want, room.Wait(over) == nil)
		require.Empty(t, box.slots)
		require.Empty(t, box.waiting)
	})
}

func FuzzDescriptor(f *testing.F) {
	for _, d := range []Descriptor{{0, descriptorTag + "A", "float32[2,3]"}, {3, descriptorTag, "bool[]"}, {-1, "t", ""}} {
		f.Add(d.Bytes())
	}
	f.Fuzz(func(t *testing.T, serialized []byte) {
		d, ok := ParseDescriptor(serialized, 4)
		if !ok {
			return
		}
		require.Contains(t, []int{0, 1, 2, 3}, d.Process)
		if text := d.Bytes(); len(text) <= maxDescriptor { // escapes can make it longer
			again, ok := ParseDescriptor(text, 4)
			require.True(t, ok)
			require.Equal(t, d, again)
		}
	})
}
