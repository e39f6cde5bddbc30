//! Two-dimensional convolutions over time and frequency, for inference in small neural networks.

use pulp::Simd;

use crate::runtime::simd::{Lanes, Scratch};

/// A map is stored with this many zero frames at each end, and one zero row on each side.
const PADDING_FRAMES: usize = 4;

/// Frames by rows by channels.
pub struct FeatureMap {
    pub frame_count: usize,
    pub row_count: usize,
    pub channel_count: usize,
    values: Vec<f32>,
}

impl FeatureMap {
    pub fn zeros(frame_count: usize, row_count: usize, channel_count: usize) -> Self {
        let len = (frame_count + 2 * PADDING_FRAMES) * (row_count + 2) * channel_count;
        Self {
            frame_count,
            row_count,
            channel_count,
            values: vec![0.0; len],
        }
    }

    #[inline(always)]
    fn frame_stride(&self) -> usize {
        (self.row_count + 2) * self.channel_count
    }

    #[inline(always)]
    fn locate(&self, frame: usize, row: usize) -> usize {
        (frame + PADDING_FRAMES) * self.frame_stride() + (row + 1) * self.channel_count
    }

    /// Rows by channels.
    #[inline(always)]
    pub fn frame(&self, frame: usize) -> &[f32] {
        &self.values[self.locate(frame, 0)..self.locate(frame, self.row_count)]
    }

    #[inline(always)]
    pub fn frame_mut(&mut self, frame: usize) -> &mut [f32] {
        let range = self.locate(frame, 0)..self.locate(frame, self.row_count);
        &mut self.values[range]
    }

    /// Adds `other`, repeated to the size of `self`, and then applies a ReLU.
    pub fn add_and_rectify(&mut self, other: &Self) {
        let frame_ratio = self.frame_count / other.frame_count;
        let (row_ratio, channel_count) = (self.row_count / other.row_count, self.channel_count);
        vectorized!(simd => for frame in 0..self.frame_count {
            let addends = other.frame(frame / frame_ratio).chunks_exact(channel_count);
            let groups = self.frame_mut(frame).chunks_exact_mut(row_ratio * channel_count);
            for (group, addend) in groups.zip(addends) {
                for row in group.chunks_exact_mut(channel_count) {
                    add_rectified(simd, row, addend);
                }
            }
        });
    }
}

#[inline(always)]
fn add_rectified<S: Simd>(simd: S, values: &mut [f32], addends: &[f32]) {
    let pairs = (S::as_mut_simd_f32s(values).0.iter_mut()).zip(S::as_simd_f32s(addends).0);
    for (value, &addend) in pairs {
        *value = simd.max_f32s(simd.add_f32s(*value, addend), simd.splat_f32s(0.0));
    }
}

/// Each pair is for frames and then rows. The output has the input's size divided by `stride`.
#[derive(Clone, Copy)]
pub struct LayerShape {
    pub input_channels: usize,
    /// 16, or a multiple of 32.
    pub output_channels: usize,
    pub kernel: (usize, usize),
    pub stride: (usize, usize),
    pub frame_dilation: usize,
    pub output_rows: usize,
}

/// The number of output channels that are computed together: two vectors, if there are as many.
#[inline(always)]
fn count_group_channels<S: Simd>(_: S, shape: LayerShape) -> usize {
    shape.output_channels.min(2 * S::F32_LANES)
}

pub struct Convolution {
    shape: LayerShape,
    /// For each group of output channels: kernel frames by kernel rows by input channels by group.
    weights: Scratch,
    /// Bias sets by output rows by output channels.
    biases: Vec<f32>,
}

impl Convolution {
    /// Takes its weights, and then its biases, from `parameters`. In both, the output channel varies
    /// fastest.
    pub fn read(
        shape: LayerShape,
        bias_set_count: usize,
        parameters: &mut impl Iterator<Item = f32>,
    ) -> Self {
        let fan_in = shape.kernel.0 * shape.kernel.1 * shape.input_channels;
        let values: Vec<f32> = parameters.take(fan_in * shape.output_channels).collect();
        let group_len = vectorized!(simd => count_group_channels(simd, shape));
        let mut weights = Scratch::default();
        for (index, group) in weights
            .get_buffer(values.len())
            .chunks_mut(group_len)
            .enumerate()
        {
            let start = index % fan_in * shape.output_channels + index / fan_in * group_len;
            group.copy_from_slice(&values[start..][..group_len]);
        }
        let bias_count = bias_set_count * shape.output_rows * shape.output_channels;
        Self {
            shape,
            weights,
            biases: parameters.take(bias_count).collect(),
        }
    }

    /// No output is less than `min_value`, so 0 gives a ReLU.
    pub fn apply(&self, input: &FeatureMap, bias_set: usize, min_value: f32) -> FeatureMap {
        let shape = self.shape;
        let frame_count = input.frame_count / shape.stride.0;
        let mut output = FeatureMap::zeros(frame_count, shape.output_rows, shape.output_channels);
        let biases = &self.biases[bias_set * shape.output_rows * shape.output_channels..];
        vectorized!(simd => self.fill_output(simd, input, biases, min_value, &mut output));
        output
    }

    #[inline(always)]
    fn fill_output<S: Simd>(
        &self,
        simd: S,
        input: &FeatureMap,
        biases: &[f32],
        min_value: f32,
        output: &mut FeatureMap,
    ) {
        // A block's sums and operands fit in 32 registers for AVX-512, and otherwise in 16.
        match (
            S::F32_LANES,
            count_group_channels(simd, self.shape) / S::F32_LANES,
        ) {
            (16, 1) => self.fill_blocks::<S, 8, 1>(simd, input, biases, min_value, output),
            (16, _) => self.fill_blocks::<S, 8, 2>(simd, input, biases, min_value, output),
            _ => self.fill_blocks::<S, 4, 2>(simd, input, biases, min_value, output),
        }
    }

    /// A block is `FRAMES` frames of one row, by `VECTORS` vectors of output channels.
    #[inline(always)]
    fn fill_blocks<S: Simd, const FRAMES: usize, const VECTORS: usize>(
        &self,
        simd: S,
        input: &FeatureMap,
        biases: &[f32],
        min_value: f32,
        output: &mut FeatureMap,
    ) {
        let LayerShape { kernel, stride, .. } = self.shape;
        let (dilation, channel_count) = (self.shape.frame_dilation, output.channel_count);
        let padding = (dilation * (kernel.0 - 1) + 2 - stride.0) / 2 * input.frame_stride()
            + (kernel.1 + 1 - stride.1) / 2 * input.channel_count;
        let run_len = kernel.1 * input.channel_count;
        let group_count = channel_count / (VECTORS * S::F32_LANES);
        let weights = self.weights.as_slice::<S::f32s>().as_chunks::<VECTORS>().0;
        let biases = S::as_simd_f32s(biases).0.as_chunks::<VECTORS>().0;
        for first_frame in (0..output.frame_count).step_by(FRAMES) {
            // The last block repeats the last frame.
            let frames: [usize; FRAMES] =
                std::array::from_fn(|i| (first_frame + i).min(output.frame_count - 1));
            let row_count = output.row_count;
            for (group, row) in
                (0..group_count).flat_map(|group| (0..row_count).map(move |row| (group, row)))
            {
                let mut sums = [biases[row * group_count + group]; FRAMES];
                for tap in 0..kernel.0 {
                    let offset = tap * dilation * input.frame_stride();
                    let mut runs = [&input.values[..run_len]; FRAMES];
                    for (run, frame) in runs.iter_mut().zip(frames) {
                        let start = input.locate(frame * stride.0, row * stride.1) + offset;
                        *run = &input.values[start - padding..][..run_len];
                    }
                    let weights = &weights[(group * kernel.0 + tap) * run_len..][..run_len];
                    for index in 0..run_len {
                        let weights = weights[index];
                        for (sums, run) in sums.iter_mut().zip(runs) {
                            let value = simd.splat_f32s(run[index]);
                            for (sum, weight) in sums.iter_mut().zip(weights) {
                                *sum = simd.mul_add_e_f32s(value, weight, *sum);
                            }
                        }
                    }
                }
                for (sums, frame) in sums.into_iter().zip(frames) {
                    let start = output.locate(frame, row) + group * VECTORS * S::F32_LANES;
                    for (index, sum) in sums.into_iter().enumerate() {
                        (Lanes(simd, sum).max(Lanes::splat(simd, min_value)))
                            .store(&mut output.values[start + index * S::F32_LANES..]);
                    }
                }
            }
        }
    }
}
