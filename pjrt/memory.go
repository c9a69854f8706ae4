package pjrt

import "unsafe"

// optionalCount is a statistic that a plugin need not keep.
type optionalCount struct {
	value int64
	isSet bool
}

type deviceMemoryStatsArgs struct {
	header
	device                     uintptr
	bytesInUse                 int64
	peakBytesInUse             int64
	peakBytesInUseIsSet        bool
	numAllocs                  int64
	numAllocsIsSet             bool
	largestAllocSize           int64
	largestAllocSizeIsSet      bool
	bytesLimit                 int64
	bytesLimitIsSet            bool
	bytesReserved              int64
	bytesReservedIsSet         bool
	peakBytesReserved          int64
	peakBytesReservedIsSet     bool
	bytesReservableLimit       int64
	bytesReservableLimitIsSet  bool
	largestFreeBlockBytes      int64
	largestFreeBlockBytesIsSet bool
	poolBytes                  int64
	poolBytesIsSet             bool
	peakPoolBytes              int64
	peakPoolBytesIsSet         bool
}

type dmaMapArgs struct {
	header
	client uintptr
	data   *byte
	size   uintptr
}

type dmaUnmapArgs struct {
	header
	client uintptr
	data   *byte
}

var (
	deviceMemoryStats = define[deviceMemoryStatsArgs]("Device_MemoryStats")
	dmaMap            = define[dmaMapArgs]("Client_DmaMap")
	dmaUnmap          = define[dmaUnmapArgs]("Client_DmaUnmap")
)

// MemoryStats returns the statistics that the device's allocator keeps, under the
// names that they have in C, such as "bytes_in_use".
func (d Device) MemoryStats() (map[string]int64, error) {
	a := deviceMemoryStatsArgs{device: d.handle}
	if err := deviceMemoryStats.call(d.plugin, &a); err != nil {
		return nil, err
	}
	stats := map[string]int64{"bytes_in_use": a.bytesInUse}
	for name, count := range map[string]optionalCount{
		"peak_bytes_in_use":        {a.peakBytesInUse, a.peakBytesInUseIsSet},
		"num_allocs":               {a.numAllocs, a.numAllocsIsSet},
		"largest_alloc_size":       {a.largestAllocSize, a.largestAllocSizeIsSet},
		"bytes_limit":              {a.bytesLimit, a.bytesLimitIsSet},
		"bytes_reserved":           {a.bytesReserved, a.bytesReservedIsSet},
		"peak_bytes_reserved":      {a.peakBytesReserved, a.peakBytesReservedIsSet},
		"bytes_reservable_limit":   {a.bytesReservableLimit, a.bytesReservableLimitIsSet},
		"largest_free_block_bytes": {a.largestFreeBlockBytes, a.largestFreeBlockBytesIsSet},
		"pool_bytes":               {a.poolBytes, a.poolBytesIsSet},
		"peak_pool_bytes":          {a.peakPoolBytes, a.peakPoolBytesIsSet},
	} {
		if count.isSet {
			stats[name] = count.value
		}
	}
	return stats, nil
}

// DMAMap pins host memory, so that all the client's devices reach it directly. The
// caller keeps it valid until DMAUnmap.
func (c Client) DMAMap(data []byte) error {
	return dmaMap.call(c.plugin, &dmaMapArgs{client: c.handle, data: unsafe.SliceData(data), size: uintptr(len(data))})
}

// DMAUnmap undoes DMAMap of the same memory.
func (c Client) DMAUnmap(data []byte) error {
	return dmaUnmap.call(c.plugin, &dmaUnmapArgs{client: c.handle, data: unsafe.SliceData(data)})
}
