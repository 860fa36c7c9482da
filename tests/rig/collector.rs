//! An OTLP receiver in the test's own process.

use std::sync::{Arc, Mutex};

use opentelemetry_proto::tonic::{
    collector::trace::v1::{
        ExportTraceServiceRequest, ExportTraceServiceResponse,
        trace_service_server::{TraceService, TraceServiceServer},
    },
    common::v1::{KeyValue, any_value::Value},
    trace::v1::Span,
};
use tonic::transport::{Server, server::TcpIncoming};

#[derive(Clone)]
pub struct Collector {
    address: std::net::SocketAddr,
    /// Each span, with the name of the service that sent it.
    spans: Arc<Mutex<Vec<(String, Span)>>>,
}

impl Collector {
    pub fn start() -> Self {
        let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap();
        let collector = Self {
            address: incoming.local_addr().unwrap(),
            spans: Arc::default(),
        };
        tokio::spawn(
            Server::builder()
                .serve_with_incoming(TraceServiceServer::new(collector.clone()), incoming),
        );
        collector
    }

    /// The standard variables that point a process here.
    pub fn env(&self) -> Vec<(String, String)> {
        let endpoint = format!("http://{}", self.address);
        let env = [
            ("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint.as_str()),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc"),
            ("OTEL_BSP_SCHEDULE_DELAY", "50"),
        ];
        env.map(|(name, value)| (name.to_owned(), value.to_owned()))
            .into()
    }

    pub fn spans(&self) -> Vec<(String, Span)> {
        self.spans.lock().unwrap().clone()
    }

    /// The last value of the attribute `name`, as text.
    pub fn attribute(attributes: &[KeyValue], name: &str) -> Option<String> {
        let attribute = attributes.iter().rfind(|attribute| attribute.key == name)?;
        match attribute.value.clone()?.value? {
            Value::StringValue(text) => Some(text),
            other => Some(format!("{other:?}")),
        }
    }
}

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: tonic::Request<ExportTraceServiceRequest>,
    ) -> tonic::Result<tonic::Response<ExportTraceServiceResponse>> {
        for batch in request.into_inner().resource_spans {
            let service =
                Self::attribute(&batch.resource.unwrap().attributes, "service.name").unwrap();
            let mut spans = self.spans.lock().unwrap();
            for span in batch.scope_spans.into_iter().flat_map(|scope| scope.spans) {
                spans.push((service.clone(), span));
            }
        }
        Ok(ExportTraceServiceResponse::default().into())
    }
}
